# Every key is described in docs/config.md. A table needs only a name and a source.

database: ${DATABASE_URL}
listen: 127.0.0.1:8080

tables:
  # Parquet from a lake, loaded at 02:15 UTC, with every default.
  - name: public.events
    source: s3://lake/events/dt={date}/

  # A nightly export that writes a marker when it is complete.
  - name: public.orders
    source: s3://lake/orders/dt={date}/*.parquet
    start: 2026-09-01 # the first day owed
    lookback: 7       # watch a week of days for corrected files
    ready: _SUCCESS
    deadline: 4h      # after the day's end; then the day is announced as late
    keep: 14d         # time to roll a day back
    checks:           # any row returned refuses the load
      no negative amounts: select * from {new} where amount < 0

  # A spreadsheet from an office in Germany. The path starts at this file's folder.
  - name: finance.invoices
    source: incoming/{yyyy}/{mm}/invoices-{dd}.csv
    timezone: Europe/Berlin
    schedule: "0 7 * * *"
    max_rejects: 0.5% # up to this share of bad rows goes to loader.rejects
    columns: {Invoice No: invoice_ref}
    csv: {delimiter: ";", encoding: windows-1252, date_order: dmy, decimal: ",", nulls: ["-"]}

  # Changes rather than whole days: nothing is deleted, and the newest version wins.
  - name: public.customers
    source: gs://crm-exports/customers/{date}.csv.gz
    mode: upsert
    key: [customer_ref]
    order_by: changed_at

notify:
  - name: on-call
    webhook: https://example.com/hook
    events: [refused, failed, late]
  - nats: nats://localhost:4222
    subject: warehouse.loads
