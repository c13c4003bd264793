create table orders (
  sold_on  date not null,
  order_no text not null,
  customer text,
  amount   numeric,
  primary key (sold_on, order_no)
) partition by range (sold_on);
