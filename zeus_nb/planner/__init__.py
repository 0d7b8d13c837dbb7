"""Answers questions with no model. `chooser` is the way in, and `suggestions` has the questions to offer.

A question is cut into tagged phrases (`tagger`). Each choice of a table and of senses (`candidates`) gives items that
rules join (`nouns`, `times`, `conditions`, `figures`) and that are assembled (`assembly`) into a typed query, and last
into SQL or a verb. A reading that cannot account for a word is given up.
"""
