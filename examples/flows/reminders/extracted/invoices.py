from datetime import date
from typing import Any


def overdue(
    invoices: list[dict[str, Any]], today: str, grace_days: int = 0
) -> list[dict[str, Any]]:
    late = []
    for invoice in invoices:
        days = (date.fromisoformat(today) - date.fromisoformat(invoice["due"])).days
        if days > grace_days and not invoice.get("paid"):
            late.append({**invoice, "days": days})
    return late


def draft(invoice: dict[str, Any], currency: str) -> str:
    amount = f"{invoice['cents'] / 100:.2f} {currency}"
    return (
        f"{invoice['customer']}: invoice {invoice['number']} for {amount} "
        f"is {invoice['days']} days late."
    )


def send(reminder: str) -> str:
    with open("outbox.txt", "a", encoding="utf-8") as outbox:
        outbox.write(reminder + "\n")
    return reminder
