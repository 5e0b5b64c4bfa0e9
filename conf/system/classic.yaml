# The bundled model that needs no download.
name: fusion
augment: 3
fusion:
  streams: [formants, fstats, patches, timbre]
