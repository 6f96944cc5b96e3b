"""The HTML of the page and the report. Text is escaped unless it is Markup already."""
