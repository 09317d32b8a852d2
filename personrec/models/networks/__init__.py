"""The four networks as torch modules. Each takes RGB pixels, 0 to 255, of shape (n, rows, columns, 3)."""
