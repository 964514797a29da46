"""The stored result: its format, what it identifies, and pooling."""
