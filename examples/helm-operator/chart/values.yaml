image: example.test/banner-operator:1.0
