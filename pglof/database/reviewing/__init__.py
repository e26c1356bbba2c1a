"""What a report needs of a source: its rows, scored and checked, and the SQL that settles them."""
