// Package groups_test tests groups and retention, through the loader and its command.
package groups_test

import (
	"testing"

	"warehouse-loader/internal/loadertest"
)

func TestMain(m *testing.M) { loadertest.Main(m) }
