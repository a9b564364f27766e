"""The `widemargin` program: arguments in, text and files out."""
