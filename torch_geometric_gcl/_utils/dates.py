"""The spellings of dates, in the codes that DuckDB and Python share."""

#: The formats of a date whose parts are separated by spaces. A short year comes first.
ORDERS = {
    'day first': ['%d %m %y', '%d %m %Y'],
    'month first': ['%m %d %y', '%m %d %Y'],
    'year first': ['%y %m %d'],
}
NAMED = ['%d %b %y', '%d %b %Y', '%d %B %Y', '%b %d %Y', '%B %d %Y', '%a %d %b %Y']
LONG_YEAR_FIRST = ['%Y %m %d', '%Y %m']
MONTHS = ['%m %Y', '%b %Y', '%B %Y']
SEPARATORS = r'[\s,./年月日년월일-]+'
TIME_OF_DAY = r'\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AP]M\b)?'
#: Its groups are the date, the time of day and the zone.
PARTS = rf'(?i)^(.*?)(?:T?({TIME_OF_DAY})\s*(.*))?$'

#: The units of each clock in a second.
TICKS = {'date': 1, 's': 1, 'ms': 10**3, 'us': 10**6, 'ns': 10**9}
DAYS = 'days'  # The format of a spreadsheet's dates, which count days from `DAY_ZERO`.
DAY_ZERO, LAST_DAY = '1899-12-30', 2_958_465
