"""The texts of a run, with their metadata columns, true labels and samples."""
