apiVersion: v2
name: shop
description: A web app, its redis, and a hook that migrates the data
version: 0.1.0
