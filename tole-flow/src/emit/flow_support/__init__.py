"""What `main.py` needs beside its own steps. It is the same for every flow."""
