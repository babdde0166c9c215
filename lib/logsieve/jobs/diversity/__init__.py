"""`diversity`: how much the models of an ensemble differ."""
