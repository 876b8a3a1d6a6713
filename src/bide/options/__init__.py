"""What a user can ask for, declared once. Flags, keywords and the page's form follow from it."""
