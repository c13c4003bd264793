package formats

import "context"

func openParquet(_ context.Context, o opening) (input, error) {
	return nil, o.refuse(0, nil, "Parquet is not supported yet")
}
