"""What surrounds the kernels: functions, control flow, memory and callbacks."""
