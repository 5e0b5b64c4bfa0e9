streams: [distilled]
