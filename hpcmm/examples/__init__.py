"""Small studies that `hpcmm init --example` copies. `hpcmm synthesize` made their data."""
