"""The only importer of the compiled core: threads, memory, blocks of rows and Dask."""
