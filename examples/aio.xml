<?xml version="1.0" encoding="UTF-8"?>
<!-- AIO with two unlike populations: jaxswarm run examples/aio.xml
     With only one <algorithm> element, the file runs plain PSO. -->
<data>
  <algorithm name="explorer">
    <!-- The populations must agree in these four. 400 iterations are 400 * 2 * 40 * 4 = 128,000 evaluations. -->
    <max_iteration>400</max_iteration>
    <dimension>20</dimension>
    <population>40</population>
    <tdr_factor>4</tdr_factor>

    <acceleration_coefficient_1>1.8</acceleration_coefficient_1>
    <acceleration_coefficient_2>1.2</acceleration_coefficient_2>
    <maximum_weight>0.9</maximum_weight>
    <minimum_weight>0.5</minimum_weight>
    <elite_factor>0.6</elite_factor>
  </algorithm>
  <algorithm name="refiner">
    <max_iteration>400</max_iteration>
    <dimension>20</dimension>
    <population>40</population>
    <tdr_factor>4</tdr_factor>

    <acceleration_coefficient_1>1.2</acceleration_coefficient_1>
    <acceleration_coefficient_2>1.8</acceleration_coefficient_2>
    <maximum_weight>0.7</maximum_weight>
    <minimum_weight>0.3</minimum_weight>
    <elite_factor>0.85</elite_factor>
  </algorithm>
</data>
