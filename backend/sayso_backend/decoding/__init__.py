"""From a network that scores the next token to a transcript or a stream of speech."""
