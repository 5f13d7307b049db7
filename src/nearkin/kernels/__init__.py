"""The machine: compilation, threads, vector instructions and selection. It knows no metric."""
