# The bundled model that needs no download.
name: fusion
augment: 3
fusion:
  streams: [formants, distilled]
  components: 384
  landmarks: 4200
