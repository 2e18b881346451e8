"""What the processes of one run share: its settings, the notes that each leaves for the first, and its exit status.

Every Python process of a run imports these modules as it starts, so they import neither PyTorch nor anything slow.
"""
