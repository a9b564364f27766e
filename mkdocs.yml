site_name: widemargin
theme: readthedocs
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            force_inspection: true # the estimators' docstrings are put together on import
            inherited_members: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - guide.md
  - scikit-learn.md
  - linear.md
  - selection.md
  - analysis.md
  - command-line.md
  - libsvm.md
  - model-files.md
  - cluster.md
  - gpu.md
  - performance.md
  - reliability.md
  - architecture.md
  - reference.md
