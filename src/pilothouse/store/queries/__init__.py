"""Reading and writing the tables, with one module for each subject."""
