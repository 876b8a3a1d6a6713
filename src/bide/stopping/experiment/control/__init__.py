"""Is a treatment better than its control?"""
