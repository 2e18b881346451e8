"""Of the operators, Keel has the rotary embedding."""
