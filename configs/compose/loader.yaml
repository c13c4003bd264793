listen: 0.0.0.0:8080
token: ${LOADER_TOKEN}

tables:
  - name: public.orders
    source: incoming/orders-{date}.csv
    schedule: "@every 1m"
