"""The holidays that a caption can name, and their dates from the `holidays` library."""

from datetime import date, timedelta
from functools import lru_cache

# name: (regular expression, country, the library's name, offset in days)
HOLIDAYS = {
    "Chinese New Year": ("(?:chinese|lunar) new year", "SG", "Chinese New Year", 0),
    "New Year's Eve": ("new year.?s eve|nye", "US", "New Year's Eve", 0),
    "New Year's Day": ("new year(?:.?s)?(?: day)?", "US", "New Year's Day", 0),
    "Martin Luther King Day": ("(?:mlk|martin luther king)(?: jr.?)? day", "US", "Martin Luther King Jr. Day", 0),
    "Valentine's Day": ("(?:st.? )?valentine.?s?(?: day)?", "US", "Valentine's Day", 0),
    "Presidents' Day": ("president.?s.? day", "US", "Washington's Birthday", 0),
    "Saint Patrick's Day": ("(?:st.?|saint) patrick.?s(?: day)?", "US", "Saint Patrick's Day", 0),
    "Good Friday": ("good friday", "US", "Good Friday", 0),
    "Easter Monday": ("easter monday", "US", "Easter Sunday", 1),
    "Easter": ("easter(?: sunday| day)?", "US", "Easter Sunday", 0),
    "May Day": ("may day", "SG", "Labor Day", 0),
    "Mother's Day": ("mother.?s.? day", "US", "Mother's Day", 0),
    "Memorial Day": ("memorial day", "US", "Memorial Day", 0),
    "Father's Day": ("father.?s.? day", "US", "Father's Day", 0),
    "Juneteenth": ("juneteenth", "US", "Juneteenth National Independence Day", 0),
    "Independence Day": ("independence day|(?:the )?fourth of july|july fourth", "US", "Independence Day", 0),
    "Labor Day": ("labou?r day", "US", "Labor Day", 0),
    "Columbus Day": ("columbus day", "US", "Columbus Day", 0),
    "Halloween": ("hallowe.?en", "US", "Halloween", 0),
    "Veterans Day": ("veteran.?s.? day|singles.? day", "US", "Veterans Day", 0),
    "Thanksgiving": ("thanksgiving(?: day)?", "US", "Thanksgiving Day", 0),
    "Black Friday": ("black friday", "US", "Thanksgiving Day", 1),
    "Cyber Monday": ("cyber monday", "US", "Thanksgiving Day", 4),
    "Christmas Eve": ("(?:christmas|xmas) eve", "US", "Christmas Eve", 0),
    "Christmas Day": ("(?:christmas|xmas)(?: day)?", "US", "Christmas Day", 0),
    "Boxing Day": ("boxing day", "US", "Christmas Day", 1),
    "Diwali": ("diwali|deepavali", "SG", "Diwali", 0),
    "Eid al-Adha": ("eid [au]l.adha", "SG", "Eid al-Adha", 0),
    "Eid al-Fitr": ("eid(?: [au]l.fitr)?", "SG", "Eid al-Fitr", 0),
}


@lru_cache(maxsize=1024)
def get_holiday_dates(name: str | None, year: int) -> list[date]:
    """Return the dates in `year` of the holiday `name`, or of all federal holidays of the US if it is None."""
    import holidays  # slow to import

    if name is None:
        return list(holidays.country_holidays("US", years=year, observed=False))
    _, country, library_name, offset = HOLIDAYS[name]
    categories = ("public", "unofficial") if country == "US" else None
    table = holidays.country_holidays(country, years=year, observed=False, categories=categories, language="en_US")
    return [day + timedelta(offset) for day in table.get_named(library_name, "exact")]
