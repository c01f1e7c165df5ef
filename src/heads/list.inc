// The kinds of head that come in a folder of their own. Each has a file here, which defines
// `kind()` in a namespace of that name. The first that recognises a config.json reads it.
PACELINE_HEAD(dflash)
PACELINE_HEAD(gemma4_assistant)
PACELINE_HEAD(redrafter)
PACELINE_HEAD(eagle3)
