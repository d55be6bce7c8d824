"""The one reader of tables: bytes to rows, rows to columns with roles, cells to numbers and times."""
