streams: [gemaps]
