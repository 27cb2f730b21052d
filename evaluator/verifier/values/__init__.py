"""From a syntax tree to a typed value, such as a number, a set or an equation."""
