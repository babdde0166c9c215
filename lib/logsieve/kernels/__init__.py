"""The hot loops over arrays: grouping and hashing. They import only numpy and pyarrow."""
