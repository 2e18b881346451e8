"""The answer to "will it fit?". Each process of a run leaves its own as a note, and the first gives the verdict."""
