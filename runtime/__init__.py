"""What running compiled code needs. Nothing here imports the compiler or llvmlite."""
