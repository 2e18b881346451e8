"""What ties Keel to parts of PyTorch and to other libraries."""
