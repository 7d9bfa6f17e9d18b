def scratch_bytes(reading, n):
    return 0
