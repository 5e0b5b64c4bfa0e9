streams: [phonetics]
