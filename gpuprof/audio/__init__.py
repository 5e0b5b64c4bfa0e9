"""Files and arrays to waveforms."""
