"""Topics from LDA, by tomotopy, gensim or MALLET."""
