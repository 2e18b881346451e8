"""Of the layers, Keel has the rotary embedding."""
