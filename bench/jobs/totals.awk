# For streaming's aggregate reducer: counts the lines of each first field.
{ print "LongValueSum:" $1 "\t1" }
