"""Is this arm the good type or the bad one?"""
