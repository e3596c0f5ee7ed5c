//! Runs GPU kernels on a CPU, fast and with every access checked.
