cmake_minimum_required(VERSION 3.22)
project(my-plugin LANGUAGES C)

find_package(Cubby REQUIRED)
cubby_add_plugin(my-plugin MANIFEST manifest.json SOURCES plugin.c)
