"""The hardware: vector instructions, threads, memory and the compile cache."""
