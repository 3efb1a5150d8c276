"""`teams.py ROUNDS` finds each employee's director. Halfway, it reads /tmp/etc/transfers."""

import json
import sys
from pathlib import Path


def find_director(employee):
    while employee in managers:
        employee = managers[employee]
    return employee


managers = {employee: employee // 2 for employee in range(4, 20_000)}
rounds, transfers = int(sys.argv[1]), Path("/tmp/etc/transfers")
for number in range(rounds):
    if number == rounds // 2 and transfers.exists():
        managers.update(json.loads(transfers.read_text()))
    for employee in managers:
        find_director(employee)
