"""The part of the code interpreter that runs in a sandbox. The server has it embedded, and sends it at first use."""
