module github.com/leveecache/levee/leveemysql

go 1.26.0

require github.com/leveecache/levee v0.0.0-20270102171638-bdcae36b19a6
