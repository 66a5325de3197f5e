from json_schemas import documents
from manual import pages

for path, text in (documents() | pages()).items():
    path.write_text(text, encoding="utf-8", newline="\n")
